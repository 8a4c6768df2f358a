const words = (text: string): Set<string> => new Set(text.split(/\s+/));

/** The public modules of Python 3.11 to 3.14. */
export const PYTHON_LIBRARY = words(
  `abc aifc annotationlib antigravity argparse array ast asynchat asyncio asyncore atexit audioop base64 bdb binascii
   bisect builtins bz2 calendar cgi cgitb chunk cmath cmd code codecs codeop collections colorsys compileall
   compression concurrent configparser contextlib contextvars copy copyreg cProfile crypt csv ctypes curses
   dataclasses datetime dbm decimal difflib dis distutils doctest email encodings ensurepip enum errno faulthandler
   fcntl filecmp fileinput fnmatch fractions ftplib functools gc genericpath getopt getpass gettext glob graphlib
   grp gzip hashlib heapq hmac html http idlelib imaplib imghdr imp importlib inspect io ipaddress itertools json
   keyword lib2to3 linecache locale logging lzma mailbox mailcap marshal math mimetypes mmap modulefinder msilib
   msvcrt multiprocessing netrc nis nntplib nt ntpath nturl2path numbers opcode operator optparse os ossaudiodev
   pathlib pdb pickle pickletools pipes pkgutil platform plistlib poplib posix posixpath pprint profile pstats pty
   pwd py_compile pyclbr pydoc pydoc_data pyexpat queue quopri random re readline reprlib resource rlcompleter runpy
   sched secrets select selectors shelve shlex shutil signal site smtpd smtplib sndhdr socket socketserver spwd
   sqlite3 sre_compile sre_constants sre_parse ssl stat statistics string stringprep struct subprocess sunau
   symtable sys sysconfig syslog tabnanny tarfile telnetlib tempfile termios textwrap this threading time timeit
   tkinter token tokenize tomllib trace traceback tracemalloc tty turtle turtledemo types typing unicodedata
   unittest urllib uu uuid venv warnings wave weakref webbrowser winreg winsound wsgiref xdrlib xml xmlrpc zipapp
   zipfile zipimport zlib zoneinfo`,
);

/** Bash's own commands, and the programs of any sandbox that is not emulated. */
export const BASE_PROGRAMS = words(
  `alias bg break builtin caller cd command compgen complete continue declare disown echo enable eval exec exit export
   false fg getopts hash jobs kill let local mapfile popd printf pushd pwd read readarray readonly return set shift shopt
   source test times trap true type typeset ulimit umask unalias unset wait
   awk base64 basename bash cat chmod chown cksum cmp comm cp cut date dd df diff dirname du egrep env expr find fold grep
   gunzip gzip head hostname id install join ln ls md5sum mkdir mkfifo mktemp mv nice nl nohup nproc od paste printenv
   readlink realpath rm rmdir sed seq sh sha1sum sha256sum sleep sort split stat sync tac tail tar tee timeout touch tr
   uname uniq wc which whoami xargs yes
   node npm npx pip pip3 playwright python python3 uv uvx`,
);

/** Scripts call these on a desktop, on another system or to install something, and do without them on a server. */
export const DESKTOP_PROGRAMS = words(
  `afplay apk apt apt-get brew choco clear clip cmd cygpath defaults dnf dpkg explorer gsed gtimeout launchctl ldconfig
   mdfind notify-send open osascript pacman pbcopy pbpaste plutil powershell powershell.exe pwsh say security sips
   start sudo sw_vers sysctl systemctl tasklist taskkill tput trash where winget wl-copy wl-paste wslpath wslview
   xclip xdg-open xdotool xsel ydotool yum zypper`,
);
