"""Store the results of the cases that have none yet: in tests/, run `python -m release.record`.

Stored values are only ever added to. They are what a release gave its users, so a change that alters one is wrong.
Put the src/ of that release first on PYTHONPATH. The inputs in files/ are never made anew either: they are generated
pixels, as Pillow and `imfeed.pack` encoded them then.
"""

import contextlib
import json
import os
import tempfile

from release import cases

import imfeed


def main():
    print(f"Recording {imfeed.__file__}")
    for group, names in cases.CASES.items():
        values = cases.stored(group)
        for name in names:
            if name not in values:
                with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                    values[name] = cases.run(group, name)
        lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items())
        (cases.STORED / f"{group}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ.setdefault("IMFEED_HOME", home)
        main()
