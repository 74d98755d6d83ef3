from framework_ctl.cli.main import program

program()
