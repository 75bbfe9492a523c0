"""Hand the facts in settings.ini to setuptools."""

from configparser import ConfigParser

from setuptools import setup

# No default section, so that [extras] does not inherit the keys of [DEFAULT].
settings = ConfigParser(default_section="")
settings.read("settings.ini", encoding="utf-8")
project = settings["DEFAULT"]

setup(
    version=project["version"],
    description=project["description"],
    install_requires=project["requirements"].strip().splitlines(),
    extras_require={name: packages.strip().splitlines() for name, packages in settings["extras"].items()},
)
