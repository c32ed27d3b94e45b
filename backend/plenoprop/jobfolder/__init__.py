"""The job folder: who owns which file, the stage cache, and versions.

- A file belongs to whoever wrote it last (`ownership`, `journal`, `derived`, `outputs`).
- Every command's target passes one guard (`guard`).
- A finished result stays whole until a finished one takes its place (`publishing`, `journal`).
- What is handed on holds no absolute path and no user's name (`places`).
- Each stage has a revision, and each stored result a layout (`stages`, `cache`, `migrations`).

The add-on imports this package, so all of it but `cache` keeps to the standard library.
"""
