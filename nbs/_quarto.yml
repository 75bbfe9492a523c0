# docs/build_site.py renders a copy of the repository with this file at its top, so paths start there.
project:
  type: website
  output-dir: _docs
  render: ["*.md", "docs/*.md", "data/README.md", "nbs/**/*.ipynb"]

execute:
  enabled: false

format:
  html:
    theme: cosmo
    css: docs/site.css
    toc: true
    toc-expand: 2
    code-overflow: wrap
    from: markdown+lists_without_preceding_blankline-citations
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
      - index.md
      - nbs/index.ipynb
      - docs/course.md
      - { section: epiConv, contents: ["nbs/course/epiconv/*.ipynb"] }
      - { section: The atlas, contents: ["nbs/course/atlas/*.ipynb"] }
      - { section: What we add, contents: ["nbs/course/beyond/*.ipynb"] }
      - { section: Studies, contents: ["nbs/studies/*.ipynb"] }
      - section: Workflows
        contents:
          - nbs/workflows/integrate_atac.ipynb
          - nbs/workflows/build_atlas.ipynb
          - nbs/workflows/annotate_samples.ipynb
      - section: Manual
        contents:
          - docs/choosing.md
          - docs/inputs.md
          - docs/datasets.md
          - docs/integration.md
          - docs/workflows.md
          - docs/biology.md
          - docs/atlas.md
          - docs/figures.md
          - docs/large-data.md
          - docs/benchmarks.md
          - docs/differences.md
          - docs/glossary.md
      - { section: Library notebooks, contents: ["nbs/library/**/*.ipynb"] }
      - { section: API reference, contents: ["docs/api-*.md"] }
