"""The names of files and folders that lie beside data without being any."""

import re
from collections.abc import Collection

_TEXT = r"(\.(txt|json|csv|tsv))?"
_FILES = (
    # Documents
    r"(.*[-_. ])?(read[_ ]?me|licen[cs]es?|copying|copyright|citations?|changelog|notice|authors|notes)(\.txt)?",
    r"attributions?(\.txt)?",
    r"(readme|licen[cs]e)[-_.].*\.txt|licen[cs]e-\w+",
    r".*\.(md|rst|pdf|docx?|pptx?|html?|css|bib|cff|tex|url|svg|ico)",
    # Code and its settings
    r".*\.(py[cio]?|ipynb|sh|bat|ps1|m|r|jl|js|lua|c|cc|cpp|cu|h|hpp|so|toml|cfg|ini|ya?ml|prototxt|dvc)",
    r"makefile|dockerfile|requirements.*\.txt|(config|args|params|hparams|dataset-metadata|datapackage)\.json",
    # What training leaves
    r"events\.out\.tfevents\..*|.*\.(log|out|err)|logs?([-_.].*)?\.txt",
    r"(metrics|history|progress|train(ing)?_log)\.(csv|jsonl?)",
    r".*\.(ckpt|pth|pt|safetensors|onnx|keras|pb|tflite|caffemodel|weights)|.*\.(ckpt|pth)[-.].*|checkpoint",
    r".*(model|weights|checkpoint|net(?![a-z])(?<!imagenet)).*\.(h5|hdf5|bin|pkl)",
    r"(.*[-_ ])?(sample_?)?(submissions?|predictions?|preds)([-_ .].*)?\.(csv|json|txt)",
    r"(.*[-_])?(mean|means|std|stats|statistics)([-_].*)?\.(np[yz]|json|txt|binaryproto)",
    # What downloads and data libraries leave
    rf"(md5|sha\d*|check)sums?{_TEXT}|.*\.(md5|sha\d*|torrent|lock|tmp|bak|cache|index|tfindex)|lock\.mdb|.*~",
    r"(dataset_infos?|dataset_dict|features|state|sizes|imfeed-index)\.json|cache-\w+\.arrow",
    # Lists of class names say nothing of any one sample
    r"(classes|class_names|classnames|wnids|words|synsets|synset_words)\.txt",
)
is_clutter = re.compile("|".join(_FILES), re.IGNORECASE | re.DOTALL).fullmatch
_FOLDERS = frozenset({"wandb", "mlruns", "lightning_logs", "checkpoints", "node_modules", "venv", "site-packages"})
OUTPUT_FOLDERS = _FOLDERS | {"runs"}
"""Beside splits, their images are plots and samples."""
PROGRAM_OUTPUT = "the output of a program"


def clutter_folders(names: Collection[str]) -> frozenset[str]:
    """The folders, among those of one parent, that programs fill with files of every kind."""
    return _FOLDERS | {"blobs", "refs"} if "snapshots" in names else _FOLDERS  # the cache of Hugging Face's hub


def is_event_log(name: str) -> bool:
    """TensorBoard's logs are TFRecord files."""
    return ".tfevents." in name
