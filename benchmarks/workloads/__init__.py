"""One module for each workload.

A module has `prepare(folder)`, which writes its files, and `run(folder, rounds)`, which measures and prints.
A contender is a function of the folder that returns endless batches. It imports its own libraries, and no others.
"""
