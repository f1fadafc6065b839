from newt_yarn.cli import main

main()
