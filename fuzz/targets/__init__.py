"""Each target yields its cases, given an empty folder to make seeds in."""
