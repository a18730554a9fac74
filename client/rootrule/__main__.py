from rootrule.cli import main

main()
