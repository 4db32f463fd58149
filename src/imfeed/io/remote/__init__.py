"""Data at URLs. It is copied into IMFEED_HOME under its own names, and then opened as local files are."""
