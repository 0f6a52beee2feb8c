collect_ignore = ["release_0_2_0"]  # Its script imports the internals of that release.
