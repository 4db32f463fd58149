"""From a list of transforms to a plan, and from the plan to pixels."""
