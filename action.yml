name: realtime-guard check
description: Finds statements that would change Supabase Realtime's schema, and annotates them.

inputs:
  paths:
    description: Files, or directories of .sql files, one on each line.
    default: supabase/migrations
  exclude:
    description: Globs of files that are read as history and never reported, one on each line.
  config:
    description: A TOML file with the policy.
  program:
    description: An installed realtime-guard, by path or name. Without it, the action builds its own.

runs:
  using: composite
  steps:
    # The inputs go through the environment, so that no shell reads them as code.
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action"'
      env:
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_EXCLUDE: ${{ inputs.exclude }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_PROGRAM: ${{ inputs.program }}
