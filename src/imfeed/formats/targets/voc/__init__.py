"""Pascal VOC: an XML file for each image, and in its own layout also masks and lists of the splits."""
