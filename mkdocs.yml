site_name: pp-dts
site_description: Diffusion Thompson sampling, with every fast posterior checked against MCMC
site_dir: pp-dts-site
use_directory_urls: false
strict: true
exclude_docs: |
  hooks.py
  __pycache__/
not_in_nav: |
  source/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [style.css]
hooks: [docs/hooks.py]

markdown_extensions:
  - tables
  - toc: {permalink: true, toc_depth: 2}
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_overloads: false
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list

nav:
  - Start: index.md
  - Tutorials:
      - tutorials/validate.md
      - tutorials/learn.md
      - tutorials/agent.md
  - The course:
      - notebooks/README.md
      - notebooks/1-the-model.md
      - notebooks/2-the-recursion.md
      - notebooks/3-is-it-right.md
      - notebooks/4-exact-and-approximate.md
      - notebooks/5-the-bandit.md
      - notebooks/6-the-truth-at-scale.md
      - notebooks/7-your-own-data.md
      - notebooks/8-diffusions.md
      - notebooks/9-benchmark-a-sampler.md
  - How to:
      - how-to/install.md
      - how-to/judge.md
      - how-to/race.md
      - how-to/numpyro.md
      - how-to/extend.md
      - how-to/serve.md
      - how-to/from-a-log.md
      - how-to/evaluate.md
      - how-to/diffusion.md
      - how-to/groups.md
  - Explanation:
      - explanation/methods.md
      - explanation/truth.md
      - explanation/agent.md
      - explanation/learned-priors.md
      - explanation/evaluation.md
      - explanation/derivation.md
      - explanation/approximations.md
      - explanation/paper.md
  - Results:
      - results/posteriors.md
      - results/samplers.md
      - results/regret.md
      - results/agent.md
      - results/logs.md
      - results/diffusions.md
      - results/speed.md
      - validation/README.md
  - Reference:
      - reference/glossary.md
      - reference/api.md
      - reference/api-model.md
      - reference/api-posteriors.md
      - reference/api-bandit.md
      - reference/api-data.md
      - reference/verdicts.md
      - reference/log-files.md
      - reference/saved-files.md
      - reference/equations.md
      - reference/code.md
      - Upgrading: CHANGELOG.md
