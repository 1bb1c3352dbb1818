"""`joblane init`: starting a project, or adding Joblane to one."""
