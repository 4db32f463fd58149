"""The jobs that read and render the samples of a window, on the CPU or on a torch device."""
