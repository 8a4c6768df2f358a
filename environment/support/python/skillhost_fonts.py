"""Gives matplotlib the list of fonts that was made when it was installed, and a font to fall back on for CJK text."""

import contextlib
import glob
import os
import shutil

import matplotlib

FOLDERS = ["/usr/share/fonts", "/usr/local/share/fonts", "~/.fonts", "~/.local/share/fonts"]


def set_up():
    folders = [found for folder in FOLDERS for found in os.walk(os.path.expanduser(folder))]
    with contextlib.suppress(OSError):
        copy_font_list(changed=max((os.path.getmtime(path) for path, _, _ in folders), default=0))
    if any(name.startswith("NotoSansCJK") for _, _, names in folders for name in names):
        add_fallback()


def copy_font_list(changed):
    for made in glob.glob(os.path.join(matplotlib.__path__[0], "../.matplotlib/fontlist-*.json")):
        own = os.path.join(matplotlib.get_cachedir(), os.path.basename(made))
        if os.path.getmtime(made) >= changed and not os.path.exists(own):
            shutil.copyfile(made, own)


def add_fallback():
    version = getattr(matplotlib, "__version_info__", ())
    # Fallback came with 3.6. Before 3.11 only a collection's first font is seen, which has the same characters.
    if version < (3, 6):
        return
    fallback = "Noto Sans CJK SC" if version >= (3, 11) else "Noto Sans CJK JP"
    for settings in (matplotlib.rcParams, matplotlib.rcParamsDefault):
        settings["font.family"] = [*settings["font.family"], fallback]
