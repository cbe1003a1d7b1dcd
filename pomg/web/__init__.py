"""The live page: watch, enter, intervene and compare, in a browser. See docs/live.md."""
