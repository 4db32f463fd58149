"""Formats that store pixels as they are: IDX and its relatives, CIFAR, STL-10, MATLAB and NumPy."""
