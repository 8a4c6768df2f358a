// Folders that tools fill and can surely fill again. The store holds each as an empty folder, and its content stays
// on the sandbox's disk. Of a virtual environment only the packages count, since `python -m venv .` mixes the rest
// with the user's own files.

const CACHES = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".parcel-cache"];
const DEPENDENCIES = ["node_modules", "site-packages"];

export const UNSAVED_NAMES = [...DEPENDENCIES, ...CACHES];

const nameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

export function isUnsavedFolder(path: string): boolean {
  return UNSAVED_NAMES.includes(nameOf(path));
}

/** Whether the model would miss this folder's content. */
export function isDependencyFolder(path: string): boolean {
  return DEPENDENCIES.includes(nameOf(path));
}

export function isInUnsavedFolder(path: string): boolean {
  return UNSAVED_NAMES.some((name) => path.includes(`/${name}/`));
}
