from ssetape.cli import main

main()
