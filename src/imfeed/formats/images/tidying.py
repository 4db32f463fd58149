"""Takes out of a tree of images what would be misread as classes or samples. With `format=`, nothing is taken out."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from imfeed.core.errors import DataError, warn
from imfeed.data.split_names import split_in, split_of_folder, split_of_one_word, words
from imfeed.formats.clutter import OUTPUT_FOLDERS, PROGRAM_OUTPUT
from imfeed.formats.folder_tree import Folder
from imfeed.formats.format import Selection
from imfeed.formats.images.folder_layout import only_child, past_wrappers, split_folders, unwrapped, with_images
from imfeed.formats.targets.pairing.paired_tree import Pairing
from imfeed.formats.targets.pairing.role_words import names_images

AS_NAMED = 'format="images"'
"""The call that reads every image, with the folders as they are named."""


def tidied(root: Folder, selection: Selection) -> Folder:
    if selection.is_format_chosen:
        return root
    tidier = _Tidier()
    result = _with_splits_among_words(tidier.visit(_without_output(root, selection)))
    if result is not root:
        selection.account.earlier_call = AS_NAMED
    for copy in tidier.copies:
        selection.account.leave_out(copy, "a second copy of the folders beside it")
        warn(
            f"{copy} holds the same folders and file names as {copy.parent}, so it is left out as a second copy. "
            "To read that one, load it by its path."
        )
    return result


def without_partners(root: Folder, selection: Selection) -> Folder:
    """For a glob or an archive. Only a folder gives masks, depth maps and second images as fields."""
    if selection.is_format_chosen:
        return root
    pairing = Pairing(root, {}, selection.text_encoding)
    advice = "load the folder by its path, and unpack it first if it is an archive"
    if not pairing.links:
        for link in pairing.doubts[:1]:
            warn(f"{link.doubt} Both are read as samples. To pair them, {advice}. Otherwise pass {AS_NAMED}.")
        return root
    first = pairing.links[0].partners.path()
    selection.account.earlier_call = AS_NAMED
    selection.account.leave_out([Path(link.partners.path()) for link in pairing.links], "partners of the images")
    warn(
        f"Masks, depth maps and second images are no samples, and are left out, such as {first}. To have them as "
        f"fields, {advice}. To read them as images, pass {AS_NAMED}."
    )
    return pairing.tree()


def without_lone_class(folder: Folder, split: str | None = None) -> Folder:
    """Beside annotations, a folder such as `JPEGImages` or `data` that holds all the images is no class.

    Nor is `train` in `train_zip`. `split` is the one that the folder's name gives.
    """
    child = only_child(folder)
    is_subset = child and folder.name == "images" and not split_of_folder(child.name)  # CVAT's images/default
    if (
        child
        and child.images.count
        and (names_images(child.name) or is_subset or (split and split == split_in(child.name)))
    ):
        is_plain = past_wrappers(folder) is not folder
        folders = {name: each.renamed("images") if each is child else each for name, each in folder.folders.items()}
        return folder if is_plain else folder.holding(folder.images, folders)
    folders = {name: without_lone_class(each, split_in(name)) for name, each in folder.folders.items()}
    return folder if folders == folder.folders else folder.holding(folder.images, folders)


def _without_output(root: Folder, selection: Selection) -> Folder:
    """`runs` and `wandb` beside splits are neither a split nor a class."""
    if output := sorted(OUTPUT_FOLDERS & root.folders.keys()):
        rest = {name: each for name, each in root.folders.items() if name not in output}
        if len(split_folders(data := unwrapped(root.holding(root.images, rest)))) > 1:
            selection.account.leave_out([root.folders[name].path for name in output], PROGRAM_OUTPUT)
            return data if any(root.folders[name].has_images() for name in output) else root
    return root


def _with_splits_among_words(root: Folder) -> Folder:
    """`train_mini`, `val` and `public_test` are splits. `bullet_train` and `test_tube` have too little in common."""
    if not any(split_in(name) == "train" for name in root.folders) or split_folders(root):
        return root
    children = with_images(root)
    splits = {name: split for name in children if (split := split_in(name))}
    counts = Counter(splits.values())
    if len(counts) < 2 or 2 * len(splits) <= len(children):
        return root
    share_classes = max(Counter(inner for name in splits for inner in children[name].folders).values(), default=0) > 1
    if not (share_classes or any(map(split_of_folder, splits)) or all(split_in(words(name)[0]) for name in splits)):
        return root
    # `test_a` and `test_b` keep their names.
    names = {name: split for name, split in splits.items() if counts[split] == 1}
    result = root.holding(root.images, {names.get(name, name): each for name, each in children.items()})
    result.holds_splits = True
    return result


class _Tidier:
    def __init__(self) -> None:
        self.copies: list[Path] = []

    def visit(self, folder: Folder) -> Folder:
        """The same object, if nothing in it is to change."""
        with suppress(DataError):  # a folder that cannot be listed is reported when its split is opened
            images, folders = folder.images, folder.folders
            if folders:
                folders = self._without_copies(folders)
                folders = {name: self.visit(each) for name, each in folders.items()}
                folders = _without_letters(folders) or _with_splits_spelt_out(folder.holding(images, folders))
            if folders != folder.folders:
                return folder.holding(images, folders)
        return folder

    def _without_copies(self, folders: dict[str, Folder]) -> dict[str, Folder]:
        for name, folder in folders.items():
            if not folder.folders or split_in(name) or split_of_one_word(name):
                continue
            inner = folder
            while (child := only_child(inner)) and child.folders:
                inner = child
            same = folders.get(inner.name, folder)  # `set` beside `download/set`
            if same is not folder and len(same.folders) > 1 and _names_in(same.folders) == _names_in(inner.folders):
                self.copies.append(folder.path)
                return {key: each for key, each in folders.items() if key != name}
            if len(inner.folders) > 1 and not inner.folders.keys().isdisjoint(folders.keys() - {name}):
                others = {key: each for key, each in folders.items() if key != name and each.has_images()}
                if len(others) > 1 and _names_in(with_images(inner)) == _names_in(others):
                    self.copies.append(folder.path)
                    return others
        return folders


def _names_in(folders: dict[str, Folder]) -> dict[str, list[list[str]]]:
    return {name: [group.sorted_names() for group in folder.all_images()] for name, folder in folders.items()}


def _without_letters(folders: dict[str, Folder]) -> dict[str, Folder]:
    """`a/abbey` and `b/barn/inside` are the classes `abbey` and `barn/inside`. Empty unless all are laid out so."""
    if len(folders) < 2 or not all(len(name) == 1 and name.isalpha() for name in folders):
        return {}
    classes = {}
    for letter, folder in folders.items():
        names = [name.lower() for name in folder.folders]
        if folder.images.count or not all(name[0] == letter.lower() and name[1:2].isalpha() for name in names):
            return {}
        for each in (each for each in folder.walk() if each.images.count):
            classes[each.path.relative_to(folder.path).as_posix()] = each.holding(each.images, {})
    return dict(sorted(classes.items()))


def _with_splits_spelt_out(folder: Folder) -> dict[str, Folder]:
    """`trainset` beside `testset` are splits. Alone, such a name says too little."""
    if not any(map(split_of_one_word, folder.folders)) or split_folders(folder):
        return folder.folders
    renamed = {split_of_one_word(name) or name: each for name, each in folder.folders.items()}
    splits = {split_of_folder(name) for name, each in renamed.items() if each.has_images()} - {None}
    return dict(sorted(renamed.items())) if len(splits) > 1 and len(renamed) == len(folder.folders) else folder.folders
