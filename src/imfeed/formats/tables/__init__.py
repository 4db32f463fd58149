"""Tables with a row for each sample: Parquet, Arrow and CSV."""
