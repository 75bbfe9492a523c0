# docs/build_site.py renders a copy of the repository with this file at its top, so paths start there.
project:
  type: website
  output-dir: _docs
  render: ["*.md", "docs/*.md", "data/README.md", "nbs/**/*.ipynb", "nbs/course/solutions/*.md"]

execute:
  enabled: false

format:
  html:
    theme: default # the other themes load fonts from a CDN
    css: docs/site.css
    toc: true
    toc-expand: 2
    code-overflow: wrap
    from: markdown+lists_without_preceding_blankline-citations-implicit_figures
    html-math-method: mathml # needs no network
    highlight-style: github
    grid: { sidebar-width: 310px, body-width: 980px, margin-width: 220px }

website:
  title: atlas-notebooks
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - nbs/index.ipynb
      - docs/course.md
      - docs/instructors.md
      - docs/glossary.md
      - { section: epiConv, contents: ["nbs/course/epiconv/*.ipynb"] }
      - { section: The atlas, contents: ["nbs/course/atlas/*.ipynb"] }
      - { section: What we add, contents: ["nbs/course/beyond/*.ipynb"] }
      - { section: Studies, contents: ["nbs/studies/*.ipynb"] }
      - section: Workflows
        contents:
          - nbs/workflows/integrate_atac.ipynb
          - nbs/workflows/build_atlas.ipynb
          - nbs/workflows/annotate_samples.ipynb
      - { section: API reference, contents: ["docs/api-*.md"] }
      - section: Manual
        contents:
          - docs/choosing.md
          - docs/inputs.md
          - docs/datasets.md
          - docs/workflows.md
          - docs/fragments.md
          - docs/integration.md
          - docs/clusters.md
          - docs/biology.md
          - docs/conditions.md
          - docs/atlas.md
          - docs/labels.md
          - docs/*.md
      - section: Library notebooks
        contents:
          - { section: scATAC-seq, contents: ["nbs/library/atac/**/*.ipynb"] }
          - { section: Transcriptomes, contents: ["nbs/library/rna/**/*.ipynb"] }
          - { section: Data, contents: ["nbs/library/datasets/*.ipynb", "nbs/library/simulate/*.ipynb"] }
          - { section: Shared code, contents: ["nbs/library/**/*.ipynb"] }
