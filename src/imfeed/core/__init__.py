"""What every part uses: errors, argument checks, array types, printing and imfeed's own folder."""
