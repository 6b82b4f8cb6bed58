site_name: mrun
site_description: Incremental MapReduce over a folder of files
strict: true
use_directory_urls: false  # So that the pages can be opened from the disk.
exclude_docs: |
  hooks.py
  __pycache__/
hooks: [docs/hooks.py]
extra_css: [site.css]

theme:
  name: readthedocs  # It comes with MkDocs, and holds its own fonts.
  highlightjs: false  # That script would be fetched from another host.
  navigation_depth: 2

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - codehilite: {noclasses: true, guess_lang: false}
  - toc: {permalink: true}

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Guides:
      - logs.md
      - tables.md
      - models.md
      - unattended.md
      - cluster.md
      - graph-diff.md
      - recipes.md
  - Reference:
      - install.md
      - jobs.md
      - commands.md
      - formats.md
      - results.md
      - dependencies.md
      - guarantees.md
      - CHANGELOG.md
  - For contributors:
      - CONTRIBUTING.md
      - contributing/architecture.md
      - contributing/performance.md
      - contributing/testing.md
      - contributing/reading.md
      - contributing/types.md
      - contributing/tracking.md
      - contributing/memos.md
      - contributing/collect.md
      - contributing/clusters.md
      - contributing/graphs.md
