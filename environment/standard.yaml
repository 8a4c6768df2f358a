# The standard set: what every sandbox has. After a change, run `npm run lock` to write lock.json again.

# Each group is installed the first time that a program imports one of its modules, unless `skillhost prepare` has
# installed it already. A package that several groups depend on goes with the first.
python:
  pip: [pip]
  # All that a plot imports, so that it waits for one installation. Pillow imports defusedxml if it can.
  data: [defusedxml, matplotlib, numpy, pandas, pillow]
  basics: [beautifulsoup4, lxml, openpyxl, pyyaml, requests, xlsxwriter]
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
  - { name: curl, apt: [curl, ca-certificates] }
  - { name: jq }
  - { name: ripgrep, finds: rg }
  - { name: zip }
  - { name: unzip }
  - { name: procps, finds: ps, dnf: [procps-ng], pacman: [procps-ng] }
  - { name: gcc, apt: [gcc, g++, libc6-dev, make], dnf: [gcc, gcc-c++, make], pacman: [gcc, make] }
  - name: libreoffice
    finds: soffice
    apt: [libreoffice-calc, libreoffice-impress, libreoffice-writer]
    dnf: [libreoffice-calc, libreoffice-impress, libreoffice-writer]
    pacman: [libreoffice-still]
  # Without poppler-data, CJK text in a font that a PDF does not embed is left out of its pictures.
  - name: poppler
    finds: pdftoppm
    apt: [poppler-utils, poppler-data]
    dnf: [poppler-utils, poppler-data]
    pacman: [poppler, poppler-data]
  - { name: pandoc, pacman: [pandoc-cli] }
  - { name: ffmpeg, dnf: [ffmpeg-free] }
  - { name: graphviz, finds: dot }
  - { name: tesseract, apt: [tesseract-ocr], pacman: [tesseract, tesseract-data-eng] }
  - { name: chromium, finds: [chromium, chromium-browser, google-chrome] }
  # ReportLab cannot embed Noto's CJK fonts, but can WenQuanYi's.
  - name: fonts
    finds:
      - /usr/share/fonts/opentype/noto/NotoSansCJK-Regular.ttc
      - /usr/share/fonts/google-noto-sans-cjk-fonts
      - /usr/share/fonts/noto-cjk
    apt: [fontconfig, fonts-liberation, fonts-crosextra-carlito, fonts-dejavu-core, fonts-noto-cjk, fonts-wqy-microhei]
    dnf:
      [
        fontconfig,
        liberation-fonts,
        google-carlito-fonts,
        dejavu-sans-fonts,
        google-noto-sans-cjk-fonts,
        wqy-microhei-fonts,
      ]
    pacman: [fontconfig, ttf-liberation, ttf-carlito, ttf-dejavu, noto-fonts-cjk, wqy-microhei]
