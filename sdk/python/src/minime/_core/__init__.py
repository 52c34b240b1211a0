"""The one client behind `Agent` and `AsyncAgent`.

It lives on an event loop in a background thread, so its state needs no locks, and it keeps reading while the
program's own threads or loop are busy. The program's callbacks never run there.
"""
