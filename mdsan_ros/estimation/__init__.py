"""From boxes to relative states: bearings, filters and MDSAN."""
