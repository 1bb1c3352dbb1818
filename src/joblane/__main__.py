from joblane.cli import main

main()
