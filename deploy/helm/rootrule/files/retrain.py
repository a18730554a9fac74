"""Trains a new version, and promotes it if it passes the gate."""

import json
import os

import rootrule

setting = os.environ.get

with rootrule.connect(
    setting("ROOTRULE_SERVER"),
    token=setting("ROOTRULE_TOKEN"),
    tls=setting("AUTHORITY", False),
    certificate=setting("ROOTRULE_CERTIFICATE"),
    key=setting("ROOTRULE_KEY"),
) as rr:
    # Every pod of one Job has the same id, so a second try stores no second version.
    options = json.loads(os.environ["OPTIONS"])
    rules = rr.train(setting("DATA"), request_id=setting("JOB_ID"), **options)
    print(f"Stored {rules.ref}.", *rules.notes, sep="\n")
    if gate := setting("GATE"):
        try:
            print(f"{rr.promote(rules.ref, no_worse_on=gate).ref} is live.")
        except rootrule.Refused as refusal:
            print(refusal)
