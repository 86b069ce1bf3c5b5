from mayirun.cli import main

main()
