# The standard set: what every sandbox has. After a change, run `npm run lock` to write lock.json again.

# Each group is installed the first time that a program imports one of its modules, unless `skillhost prepare` has
# installed it already. A package that several groups depend on goes with the first.
python:
  pip: [pip]
  basics: [beautifulsoup4, defusedxml, lxml, openpyxl, pillow, pyyaml, requests, xlsxwriter]
  data: [matplotlib, numpy, pandas]
  documents: [pdfplumber, pypdf, python-docx, python-pptx, reportlab]
  science: [scikit-learn, scipy]
  browser: [playwright]

node: [docx, pdf-lib, pptxgenjs, sharp]

# `finds` gives the programs or paths of which any one shows it to be installed, and `apt`, `dnf` and `pacman` name its
# packages. Each is needed only where it differs from `name`.
programs:
  - { name: python, finds: python3, apt: [python3, python3-venv, python3-dev], dnf: [python3, python3-devel] }
  - { name: perl }
  - { name: git }
  - { name: curl }
  - { name: jq }
  - { name: ripgrep, finds: rg }
  - { name: zip }
  - { name: unzip }
  - { name: procps, finds: ps, dnf: [procps-ng], pacman: [procps-ng] }
  - { name: gcc, apt: [build-essential], dnf: [gcc, gcc-c++, make], pacman: [base-devel] }
  - name: libreoffice
    finds: soffice
    apt: [libreoffice-calc, libreoffice-impress, libreoffice-writer]
    dnf: [libreoffice-calc, libreoffice-impress, libreoffice-writer]
    pacman: [libreoffice-still]
  - { name: poppler, finds: pdftoppm, apt: [poppler-utils], dnf: [poppler-utils] }
  - { name: pandoc, pacman: [pandoc-cli] }
  - { name: ffmpeg, dnf: [ffmpeg-free] }
  - { name: graphviz, finds: dot }
  - { name: tesseract, apt: [tesseract-ocr], pacman: [tesseract, tesseract-data-eng] }
  - { name: chromium, finds: [chromium, chromium-browser, google-chrome] }
  - name: fonts
    finds:
      - /usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc
      - /usr/share/fonts/google-noto-sans-cjk-fonts
      - /usr/share/fonts/noto-cjk
    apt: [fontconfig, fonts-liberation, fonts-crosextra-carlito, fonts-dejavu-core, fonts-noto-cjk]
    dnf: [fontconfig, liberation-fonts, google-carlito-fonts, dejavu-sans-fonts, google-noto-sans-cjk-fonts]
    pacman: [fontconfig, ttf-liberation, ttf-carlito, ttf-dejavu, noto-fonts-cjk]
