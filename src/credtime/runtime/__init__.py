"""How work is run: blocks of cells, files on disk, Dask, threads, memory and progress."""
