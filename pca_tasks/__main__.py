from pca_tasks.cli import main

main()
