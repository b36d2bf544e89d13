from fffner.cli import main

main()
