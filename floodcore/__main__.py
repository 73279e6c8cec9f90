from floodcore.cli.main import main

main()
