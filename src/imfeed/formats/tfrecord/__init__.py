"""TFRecord files of tf.train.Example messages, read without TensorFlow."""

from imfeed.formats.tfrecord.record_splits import claims, open_splits

__all__ = ["claims", "open_splits"]
