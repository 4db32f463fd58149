"""imfeed beside its peers, on the same work in one run. From the project's root: python -m benchmarks --help"""
