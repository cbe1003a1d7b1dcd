from pomg.cli import main

main()
