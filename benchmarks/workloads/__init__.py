"""One module for each workload.

A module has `prepare(folder)`, which writes its files, and `run(folder, rounds)`, which measures and prints.
For `--against` it also has `against(folder, comparison)`, which names what to measure in two copies of imfeed. All code
that is measured must therefore use only imfeed's public API.
A contender is a function of the folder that returns endless batches. It imports its own libraries, and no others.
"""
