complete --keep-order --exclusive --command mcmctl --arguments "(MCMCTL_COMPLETE=fish mcmctl -- (commandline --current-process --tokenize --cut-at-cursor) (commandline --current-token))"
