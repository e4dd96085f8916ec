"""Runs trials on Dask workers. The only user of Dask.

client.py runs on the user's machine, worker.py in Dask's worker process, and runner.py in a child of that.
"""
