"""The code that runs inside workers. The server imports only `magics.py`, to parse code as a worker will.

It is loaded by path into any Python from 3.9 on, so it uses relative imports only and needs no library.
Nothing here is a defence: the code that it runs can change all of it.
"""
