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
    install_requires=project["requirements"].split(),
    extras_require={name: packages.split() for name, packages in settings["extras"].items()},
)
