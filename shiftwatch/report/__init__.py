"""Draws an Audit for people. Computes no statistic."""
