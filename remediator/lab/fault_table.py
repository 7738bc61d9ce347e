from remediator.lab.symptoms import Logged, Symptoms

FAULTS = {
    "unreachable": Symptoms(unreachable=True),
    "xid-79": Symptoms(logs=(Logged(79),), gpu_lost=True),
    "xid-48": Symptoms(logs=(Logged(48),)),
}
