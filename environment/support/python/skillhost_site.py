"""Puts the skills' packages and the standard set on the path of the thread's Python.

A part of the standard set that is not installed yet is waited for at its first import.
"""

import os
import site
import sys

SUPPORT = "/opt/skillhost"


def add_declared():
    start = len(sys.path)
    for folder in filter(None, os.environ.get("SKILLHOST_PYTHON_PACKAGES", "").split(":")):
        site.addsitedir(folder)
    # For a skill's own code its pins win. Elsewhere, what the thread has installed does.
    if os.path.abspath(sys.argv[0]).startswith("/skills/"):
        own = next(index for index, folder in enumerate(sys.path) if folder.startswith("/.venv/"))
        sys.path[own:] = sys.path[start:] + sys.path[own:start]


def add_standard():
    """Gives the folder of each module and package that has not arrived."""
    awaited = {}
    with open(SUPPORT + "/standard.txt") as table:
        for kind, folder, *names in map(str.split, table):
            if kind != "python":
                continue
            if os.path.isdir(folder):
                sys.path.append(folder)
            else:
                awaited.update(dict.fromkeys(names, folder))
    return awaited


def bundled_pip():
    """The pip that comes with Python, which serves where the index has none."""
    import glob
    import sysconfig

    folder = sysconfig.get_config_var("WHEEL_PKG_DIR") or os.path.join(sysconfig.get_path("stdlib"), "ensurepip/_bundled")
    return glob.glob(os.path.join(folder, "pip-*.whl"))


class Arrival:
    """The last of the finders, so it is asked only for what no other has."""

    def __init__(self, awaited):
        self.awaited = awaited

    def wait(self, name):
        import importlib
        import subprocess

        folder = self.awaited[name]
        waiting = subprocess.run([SUPPORT + "/await", folder], stdin=subprocess.DEVNULL, capture_output=True)
        self.awaited = {other: place for other, place in self.awaited.items() if place != folder}
        found = [folder] if waiting.returncode == 0 else bundled_pip() if name == "pip" else []
        sys.path.extend(found)
        importlib.invalidate_caches()
        return found

    def find_spec(self, name, path=None, target=None):
        if path is not None or name not in self.awaited:
            return None
        from importlib.machinery import PathFinder

        return PathFinder.find_spec(name, self.wait(name))

    def find_distributions(self, context=None):
        name = (getattr(context, "name", None) or "").lower().replace("-", "_")
        if name not in self.awaited:
            return ()
        from importlib.metadata import distributions

        return [found for folder in self.wait(name) for found in distributions(path=[folder]) if same(found, name)]


def same(distribution, name):
    return distribution.metadata["Name"].lower().replace("-", "_") == name


class FontSetup:
    """Finds nothing. It only learns that matplotlib is about to list the fonts."""

    def find_spec(self, name, path=None, target=None):
        if name == "matplotlib.font_manager":
            import skillhost_fonts

            skillhost_fonts.set_up()


def before_pip(arrival):
    import re

    # The thread's own Python is the user's already, and pip refuses --user in a virtual environment.
    sys.argv[:] = [word for word in sys.argv if word != "--user"]
    # pip sees only what has arrived. It would install a second pandas, or say that there is none.
    names = {re.match(r"[\w-]*", word)[0].lower().replace("-", "_") for word in sys.argv}
    for name in list(arrival.awaited) if names & {"list", "freeze", "check"} else names:
        if name in arrival.awaited:
            arrival.wait(name)


def main():
    add_declared()
    arrival = Arrival(add_standard())
    sys.meta_path[:] = [FontSetup(), *sys.meta_path, arrival]
    # With -m, the module's name is not in sys.argv yet.
    module = sys.orig_argv[-len(sys.argv)] if sys.argv[0] == "-m" and hasattr(sys, "orig_argv") else None
    if module == "pip":
        before_pip(arrival)
    elif module == "playwright" and sys.argv[1:2] in (["install"], ["install-deps"]):
        os.execv(SUPPORT + "/bin/playwright", ["playwright", "install"])


main()
