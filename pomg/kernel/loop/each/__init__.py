"""Rules that are written for one agent, and the one engine that plays them.

part.py, rule.py       the decorator, and telling such a rule from one on arrays
stage.py, steps.py     the stage loop, and the steps that it is made of
kernels.py             one rule over a turn whose other parts work on arrays
world.py, feeds.py     the methods of `world`, of a feed and of `rng`
fields.py, vectors.py  columns as attributes; actions.py and views.py for the other arguments
run.py, tables.py      a run's arrays; indexes.py and mail.py for what is looked up in them
task.py, executor.py   choosing between CPython and machine code
watching.py            that loop under a watcher; waiting.py and bounds.py while an event waits
compiler/              which reads all of the above as it reads a rule: see marks.py
"""
