from robota.cli import main

main()
