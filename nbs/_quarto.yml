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
      - { section: Simulated data, contents: ["nbs/simulate/*.ipynb"] }
      - { section: Shared tools, contents: ["nbs/common/*.ipynb"] }
      - section: Chromatin
        contents:
          - { section: From files to a matrix, contents: ["nbs/atac/0*.ipynb"] }
          - { section: The two methods, contents: ["nbs/atac/1*.ipynb", "nbs/atac/2[0-3]*.ipynb"] }
          - { section: Judging the result, contents: ["nbs/atac/2[4-9]*.ipynb"] }
          - { section: Biology and figures, contents: ["nbs/atac/[34]*.ipynb"] }
      - section: Transcriptomes
        contents:
          - { section: From files to a table, contents: ["nbs/rna/0*.ipynb"] }
          - { section: The method, contents: ["nbs/rna/1*.ipynb"] }
          - { section: Naming new samples, contents: ["nbs/rna/2*.ipynb"] }
          - { section: The atlas and its figures, contents: ["nbs/rna/[34]*.ipynb"] }
      - nbs/bridge.ipynb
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
          - docs/integration.md
          - docs/workflows.md
          - docs/integration.md
          - docs/biology.md
          - docs/atlas.md
          - docs/figures.md
          - docs/large-data.md
          - docs/benchmarks.md
          - docs/differences.md
          - docs/glossary.md
      - { section: API reference, contents: ["docs/api-*.md"] }
