- id: sgxtune-check
  name: sgxtune apply --check
  description: Fails when the EDL and the build files differ from the plan.
  language: python
  entry: sgxtune apply --check
  args: [sgxtune.toml]
  pass_filenames: false
  # A plan can reach files of any name.
  always_run: true
