"""Compiles a `Task.play`, with all that it calls, into one function of machine code.

It reads the source of the engine and of the rules alike, and follows it as Python would, with
types in place of values. Each file adds one layer to the class of the file before it:

    values.py       what is known of a value before the loop runs
    flow.py         LLVM's blocks, branches and loops
    bindings.py     parameters and arrays from outside, and what must stay the same of them
    numbers.py      arithmetic
    sequences.py    memory, lists, feeds and vectors
    operators.py    comparisons, attributes and items
    calls.py        what is called
    built_ins.py    Python's own functions, many of them by way of `library.py`
    intrinsics.py   the few methods of the engine that are not inlined
    scopes.py       names, and inlining
    statements.py   assignments, branches and loops
    translator.py   expressions

`program.py` runs the result, and `machine.py` makes and caches its machine code.
"""
